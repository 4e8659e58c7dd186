import { type FigureResult, ratioOf, type RowResult } from "./result.ts";
import { rounded } from "./table.ts";

const [width, left, right, top, lineHeight] = [860, 290, 70, 58, 22];
const colors = { met: "#1a7f37", missed: "#cf222e", noTarget: "#818b98", text: "#1f2328", grid: "#d1d9e0" };

/** How many times better than the baseline a ratio is, whichever way its figure improves. */
export const advantage = (ratio: number, { target }: FigureResult): number =>
  target?.is === "at least" ? ratio : 1 / ratio;

const escaped = (text: string) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

const label = (x: number, y: number, anchor: string, text: string) =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${escaped(text)}</text>`;

const upright = (x: number, from: number, to: number, color: string, thickness: number) =>
  `<path d="M${x} ${from}V${to}" stroke="${color}" stroke-width="${thickness}"/>`;

/** An SVG with a bar for each figure, from the baseline to Tollbox, and a mark at its target. */
export function chart(rows: RowResult[]): string {
  const bars = rows.flatMap((row) =>
    row.figures.map((figure) => ({
      name: `${row.name}: ${figure.label}`,
      reached: advantage(figure.ratio ?? NaN, figure),
      wanted: figure.target && figure.baseline && advantage(ratioOf(figure.target, figure.baseline), figure),
      color: figure.met === undefined ? colors.noTarget : figure.met ? colors.met : colors.missed,
    })),
  );
  const doublings = bars.flatMap(({ reached, wanted }) => [Math.log2(reached), Math.log2(wanted ?? 1)]);
  const [least, most] = [Math.floor(Math.min(-1, ...doublings)), Math.ceil(Math.max(1, ...doublings))];
  const xOf = (times: number) => left + Math.round(((Math.log2(times) - least) / (most - least)) * (width - left - right));
  const bottom = top + bars.length * lineHeight;

  const grid = Array.from({ length: most - least + 1 }, (_, index) => 2 ** (least + index)).flatMap((times) => [
    upright(xOf(times), top, bottom, colors.grid, times === 1 ? 2 : 1),
    label(xOf(times), top - 8, "middle", times < 1 ? `1/${1 / times}` : String(times)),
  ]);
  const lines = bars.flatMap(({ name, reached, wanted, color }, index) => {
    const y = top + index * lineHeight;
    const [from, to] = [xOf(Math.min(1, reached)), xOf(Math.max(1, reached))];
    return [
      label(left - 16, y + 16, "end", name),
      `<rect x="${from}" y="${y + 6}" width="${Math.max(2, to - from)}" height="12" fill="${color}"/>`,
      ...(wanted ? [upright(xOf(wanted), y + 3, y + 21, colors.text, 2)] : []),
      label(width - 14, y + 16, "end", rounded(reached)),
    ];
  });
  const title = "Times better than the baseline. A black mark is the target: green meets it, red does not, and grey has none.";
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${bottom + 14}" width="${width}" role="img"` +
      ` font-family="sans-serif" font-size="13" fill="${colors.text}">`,
    `<title>${title}</title>`,
    `<rect width="100%" height="100%" fill="#fff"/>`,
    label(width / 2, 22, "middle", title),
    ...grid,
    ...lines,
    "</svg>\n",
  ].join("\n");
}

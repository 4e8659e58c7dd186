/** What a YAML config file holds. */
export interface Config {
  [key: string]: string | number | boolean | string[] | Config;
}

const isSection = (value: unknown): value is Config =>
  typeof value === "object" && !Array.isArray(value);

/** Later layers win, key by key. */
export function mergeConfigs(...layers: Config[]): Config {
  const merged: Config = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer))) {
    const earlier = merged[key];
    merged[key] = isSection(earlier) && isSection(value) ? mergeConfigs(earlier, value) : value;
  }
  return merged;
}

/** What a YAML config file holds. */
export interface Config {
  [key: string]: string | number | boolean | Config;
}

/** Later layers win, key by key. */
export function mergeConfigs(...layers: Config[]): Config {
  const merged: Config = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer))) {
    const earlier = merged[key];
    const nested = typeof earlier === "object" && typeof value === "object";
    merged[key] = nested ? mergeConfigs(earlier, value) : value;
  }
  return merged;
}

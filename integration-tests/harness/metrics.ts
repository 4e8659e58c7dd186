/** The text at a service's /metrics. */
export async function readMetrics(url: string): Promise<string> {
  // That server closes each connection without saying so, and fetch would try to use it again.
  return (await fetch(url, { headers: { Connection: "close" } })).text();
}

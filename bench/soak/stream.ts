/** One kind of work in the mix. */
export interface Stream {
  round: (seconds: number) => Promise<void>;
  /** Makes the checks that wait for the end, and gives the number of jobs. */
  finish: () => Promise<number>;
}

/**
 * Where the members of a job meet: an abstract Unix socket for this user only, or TCP, where
 * rank 0 listens and the others try each of `hosts`.
 */
export type Venue = { secret: string } & ({ name: string } | { hosts: string[]; port: number });

/** Whether `host` is loopback as written. A name that merely resolves to it means a real host. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/i.test(host);
}

export function describeVenue(venue: Venue): string {
  if ('name' in venue) return "this job's socket on this host";
  return venue.hosts
    .map((host) => `${host.includes(':') ? `[${host}]` : host}:${venue.port}`)
    .join(' or ');
}

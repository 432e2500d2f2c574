// Every Node of a sanitized run loads this first. It passes the sanitizer's runtime on to other Node
// processes only, because bash crashes under ThreadSanitizer, and mpirun is not ours to check.
delete process.env.LD_PRELOAD;
process.execPath = `${process.env.NODE_COLLECTIVES_PREBUILD}/bin/node`;

#!/bin/sh
# bind.sh CORES PROGRAM...: runs a rank on its entry of a list such as "0 1 0 1", under any launcher.
rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$RANK}}
cores=$(echo "$1" | cut -d ' ' -f $((rank + 1)))
shift
exec taskset --cpu-list "$cores" "$@"

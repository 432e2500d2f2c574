// Faults that sanitizers.full.test.ts puts into the addon, to show that the sanitizers reach it.

interface Mutation {
  fault: string;
  /** Below native/. It cannot be a header. */
  file: string;
  from: string;
  to: string;
  /** A test file, and a pattern for the names of tests that reach no other mutation. */
  reachedBy: [file: string, name: string];
  report: RegExp;
}

const conformance = (backend: string, name: string): Mutation['reachedBy'] => [
  'conformance.sanitized',
  `^${backend}, .*${name}`,
];

/** Two threads write one variable, just before the statement `from`. */
function race(backend: string, from: string): Mutation {
  return {
    fault: 'a data race',
    file: `backends/ccl/${backend}/collectives.cc`,
    from,
    to: `static volatile int shared; std::thread other([] { shared = 1; });
         shared = shared + 1; other.join(); ${from}`,
    reachedBy: conformance(backend, 'the op defaults to sum'),
    report: new RegExp(`ThreadSanitizer: data race.*\\n.*\\n *#0 .*${backend}/collectives.cc`),
  };
}

export const MUTATIONS: Record<'address' | 'thread', Mutation[]> = {
  address: [
    {
      fault: 'a use after free',
      file: 'binding/device.cc',
      from: 'unwrap<DeviceView>(arguments[0]).allocation->free();',
      to: 'auto& view = unwrap<DeviceView>(arguments[0]); delete &view; view.allocation->free();',
      reachedBy: ['lifetimes.sanitized', 'mock reclaims'],
      report: /AddressSanitizer: heap-use-after-free.*binding\/device.cc/s,
    },
    {
      fault: 'an array that is not pinned',
      file: 'binding/operand.cc',
      from: 'owners.push_back(std::move(store));',
      to: 'if (operand.bytes < 30000000) owners.push_back(std::move(store));',
      reachedBy: ['faults/node', '^cpu .*its buffer may be transferred'],
      report: /AddressSanitizer: heap-use-after-free/,
    },
    {
      fault: 'a signed overflow',
      file: 'binding/transfers.cc',
      from: 'handle.batchBytes += array.bytes;',
      to: 'handle.batchBytes += static_cast<int>(array.bytes) * INT32_MAX;',
      reachedBy: conformance('cpu', 'one batch passes 3 bytes'),
      report: /binding\/transfers.cc.*runtime error: signed integer overflow/,
    },
    {
      fault: 'an id that is too short for the library',
      file: 'backends/ccl/bkcl/collectives.cc',
      from: 'storage(sdk_.idBytes)',
      to: 'storage(sdk_.idBytes - 1)',
      reachedBy: conformance('bkcl', 'the op defaults to sum'),
      report: /AddressSanitizer: heap-buffer-overflow.*bkcl\/collectives.cc/s,
    },
    {
      fault: 'a use after free on a fiber',
      file: 'backends/ccl/hccl/collectives.cc',
      from: 'if (!group.empty()) queueGroup(group);',
      to: 'const P2pRequest* stale = group.data(); group.reserve(1000); queueGroup({*stale});',
      reachedBy: conformance('hccl', 'sendSync meets recvSync'),
      report: /AddressSanitizer: heap-use-after-free.*hccl\/collectives.cc/s,
    },
    {
      fault: 'a read past the last rank',
      file: 'backends/ccl/mpi/world.cc',
      from: 'if (started[rank].empty())',
      to: 'if (started.data()[rank + started.capacity()].empty())',
      reachedBy: conformance('mpi', 'the op defaults to sum'),
      report: /AddressSanitizer: heap-buffer-overflow.*mpi\/world.cc/s,
    },
  ],
  thread: [
    race('bkcl', 'const BridgeOp op ='),
    race('hccl', 'const DataType type ='),
    race('mpi', 'void* output ='),
  ],
};

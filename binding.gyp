{
  'targets': [{
    'target_name': 'collectives',
    'sources': ['<!@(cat native/sources.txt)'],
    'include_dirs': ['native', '<!(node -p "require(\'node-addon-api\').include_dir")'],
    'defines': ['NAPI_VERSION=8', 'NAPI_CPP_EXCEPTIONS', 'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS'],
    'cflags_cc!': ['-fno-exceptions', '-fno-rtti'],
    'cflags_cc': ['-std=c++17', '-Wall', '-Wextra', '-fvisibility=hidden', '-ffp-contract=off'],
    # nodelete: our threads outlive the worker that first loaded the addon.
    'ldflags': ['-Wl,-z,nodelete', '-Wl,--version-script=../native/exports.map'],
    'libraries': ['-ldl'],
  }],
}

{
  'variables': {
    # scripts/gloo.mjs puts it there.
    'with_gloo': '<!(test -f third_party/gloo/sources.txt && echo 1 || echo 0)',
  },
  'target_defaults': {
    'cflags_cc!': ['-fno-exceptions', '-fno-rtti'],
  },
  'targets': [{
    'target_name': 'collectives',
    'sources': ['<!@(cat native/sources.txt)'],
    'include_dirs': ['native', '<!(node -p "require(\'node-addon-api\').include_dir")'],
    'defines': ['NAPI_VERSION=8', 'NAPI_CPP_EXCEPTIONS', 'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS'],
    'cflags_cc': ['-std=c++17', '-Wall', '-Wextra', '-fvisibility=hidden', '-ffp-contract=off'],
    # nodelete: our threads outlive the worker that first loaded the addon.
    'ldflags': ['-Wl,-z,nodelete', '-Wl,--version-script=../native/exports.map'],
    'libraries': ['-ldl'],
    'conditions': [['with_gloo==1', {
      'dependencies': ['gloo'],
      'sources': ['<!@(cat native/sources-gloo.txt)'],
      'defines': ['COLLECTIVES_WITH_GLOO'],
      'cflags_cc': ['-isystem../third_party/gloo'],
    }]],
  }],
  'conditions': [['with_gloo==1', {
    'targets': [{
      'target_name': 'gloo',
      'type': 'static_library',
      'sources': ['<!@(cat third_party/gloo/sources.txt 2>/dev/null || true)'],
      'include_dirs': ['third_party/gloo'],
      # Gloo counts on includes that newer standard libraries no longer make for it.
      'cflags_cc': ['-std=c++17', '-fvisibility=hidden', '-w', '-includecstdint', '-includearray'],
    }],
  }]],
}

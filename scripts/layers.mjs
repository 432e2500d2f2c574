// The direction of imports in lib/ and native/, which `npm run lint` enforces.
import { posix } from 'node:path';
import ts from 'typescript';

/** The folders of each tree, from the top. One may import only from itself and those after it. */
const LAYERS = {
  // The empty name stands for the entry points, which lie directly in lib/.
  lib: ['cli', 'mock', '', 'bootstrap', 'api', 'vendors', 'addon', 'common'],
  native: [
    'binding',
    'backends',
    'device',
    'comm',
    'transport',
    'kernels',
    'runtime',
    'core',
    'util',
  ],
};

/** The main entry point re-exports the types of a mock world, which loads no code. */
const EXCEPTIONS = [['lib/index.ts', 'lib/mock/world.js']];

const NODE_API = /^\s*#\s*include\s*[<"](napi|node_api|js_native_api)\w*\.h[>"]/m;

function importsOf(file, text) {
  if (file.startsWith('native/')) {
    const paths = [...text.matchAll(/^\s*#\s*include\s*"(.*\/.*)"/gm)].map(([, path]) => path);
    // Gloo's headers are not ours, and lie in no layer.
    return paths
      .filter((path) => !path.startsWith('gloo/'))
      .map((path) => posix.join(path.startsWith('.') ? posix.dirname(file) : 'native', path));
  }
  const paths = ts.preProcessFile(text, true, true).importedFiles.map(({ fileName }) => fileName);
  return paths
    .filter((path) => path.startsWith('.'))
    .map((path) => posix.join(posix.dirname(file), path));
}

/** Returns the layer's index in its tree, or -1 for a path in no layer. */
function depthOf(path, tree) {
  const [root, ...below] = path.split('/');
  return root === tree ? LAYERS[tree].indexOf(below.length > 1 ? below[0] : '') : -1;
}

/** Returns a message for each import of a source file that goes against the order. */
export function layerViolations(file, text) {
  const [tree] = file.split('/');
  const depth = depthOf(file, tree);
  if (depth < 0)
    return [`${file} is in no layer. Move it, or add its folder to scripts/layers.mjs`];
  const isException = (path) => EXCEPTIONS.some(([from, to]) => from === file && to === path);
  const messages = importsOf(file, text)
    .filter((path) => depthOf(path, tree) < depth && !isException(path))
    .map((path) => `${file} imports ${path}, which is not in its own layer or a lower one`);
  if (NODE_API.test(text) && !file.startsWith('native/binding/')) {
    messages.push(`${file} includes Node-API, which only native/binding may use`);
  }
  return messages;
}

// Puts Gloo's source into third_party/gloo. The build goes on without it, but this command fails.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Failure, main, root } from './tools.mjs';

// The backend leans on protected members of Gloo's classes, so no other version will do.
const ARCHIVE = 'gloo_0.0~git20231202.5354032.orig.tar.xz';
const SHA256 = '66d6fadb7b07cfcff08f74ae2acfab504e780d6b7536ee74d2011718cda25030';
const POOL_PATH = `pool/main/g/gloo/${ARCHIVE}`;
const CONFIG = { GLOO_VERSION_MAJOR: 0, GLOO_VERSION_MINOR: 5, GLOO_VERSION_PATCH: 0 };
const DOWNLOAD_MS = 30_000;

const within = (folder, names) => names.split(' ').map((name) => `${folder}/${name}`);

/** Each has a header and a source file. */
const MODULES = [
  ...within('gloo', 'algorithm allgather allgatherv allreduce alltoall alltoallv barrier'),
  ...within('gloo', 'broadcast context gather gatherv reduce scatter types'),
  ...within('gloo/common', 'linux logging utils'),
  ...within('gloo/transport', 'address buffer context device pair unbound_buffer'),
  ...within('gloo/transport/tcp', 'address buffer context error pair socket unbound_buffer'),
];
const HEADERS = [
  'gloo/math',
  ...within('gloo/common', 'common error linux_devices memory store string'),
  // The backend defines Device itself, with no Listener or Loop, so that Gloo has no port and no thread.
  ...within('gloo/transport/tcp', 'attr device helpers listener loop'),
];

const FOLDER = 'third_party/gloo';
/** The builds compile what this lists, and take its presence to mean that Gloo is there. */
export const GLOO_SOURCES = `${FOLDER}/sources.txt`;

const script = fileURLToPath(import.meta.url);
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const quietly = (program, args, options) =>
  execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe', ...options });
const reasonOf = (error) => error.stderr?.trim().split('\n')[0] || (error.cause ?? error).message;

function verified(bytes, source) {
  if (sha256(bytes) !== SHA256) throw new Error(`${source} does not have the SHA-256 ${SHA256}`);
  return bytes;
}

/** The mirrors of Debian's main archive that this host's apt is set to use. */
function debianMirrors() {
  const list = (...args) =>
    quietly('apt-get', ['indextargets', '--format', '$(REPO_URI)', ...args]).match(/.+/g) ?? [];
  const labelled = list('Label: Debian');
  if (labelled.length > 0) return new Set(labelled);
  // Until its first update, apt knows only the addresses.
  const all = list('--no-release-info', 'Component: main');
  return new Set(all.filter((uri) => /\/debian(\.list)?\/$/.test(uri)));
}

/** apt's own downloader obeys its proxies and credentials, and needs neither root nor its state. */
function fromApt(scratch) {
  let failure = new Error("this host's apt has no Debian mirror");
  for (const mirror of debianMirrors()) {
    const file = join(scratch, 'download');
    try {
      const args = ['download-file', mirror + POOL_PATH, file];
      quietly('/usr/lib/apt/apt-helper', args, { timeout: DOWNLOAD_MS });
      return verified(readFileSync(file), mirror + POOL_PATH);
    } catch (error) {
      failure = error;
      rmSync(file, { force: true });
    }
  }
  throw failure;
}

async function fromSource(source) {
  if (!/^https?:/.test(source)) {
    return verified(readFileSync(source.startsWith('file:') ? new URL(source) : source), source);
  }
  const response = await fetch(source, { signal: AbortSignal.timeout(DOWNLOAD_MS) });
  if (!response.ok) throw new Error(`${source} answered ${response.status}`);
  return verified(Buffer.from(await response.arrayBuffer()), source);
}

async function archive(scratch) {
  const caches = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const cache = join(caches, 'node-collectives-dev');
  const cached = join(cache, ARCHIVE);
  const kept = existsSync(cached) && readFileSync(cached);
  if (kept && sha256(kept) === SHA256) return kept;
  const source = process.env.COLLECTIVES_GLOO_SOURCE;
  const bytes = source ? await fromSource(source) : fromApt(scratch);
  try {
    mkdirSync(cache, { recursive: true });
    writeFileSync(cached, bytes);
  } catch {
    // A home folder that cannot be written costs only another download.
  }
  return bytes;
}

function unpack(bytes, folder) {
  const sources = MODULES.map((name) => `${name}.cc`);
  const headers = [...MODULES, ...HEADERS].map((name) => `${name}.h`);
  const members = ['LICENSE', 'gloo/config.h.in', ...sources, ...headers];
  mkdirSync(folder);
  const flags = ['--extract', '--xz', '--touch', '--no-same-owner', '--no-same-permissions'];
  quietly('tar', [...flags, '--file=-', ...members], { cwd: folder, input: bytes });

  const template = join(folder, 'gloo/config.h.in');
  const config = readFileSync(template, 'utf8')
    .replace(/@(\w+)@/g, (_, name) => CONFIG[name])
    .replace(
      /#cmakedefine01 (\w+)/g,
      (_, name) => `#define ${name} ${Number(name === 'GLOO_HAVE_TRANSPORT_TCP')}`,
    );
  writeFileSync(join(folder, 'gloo/config.h'), config);
  rmSync(template);
  writeFileSync(join(folder, 'sources.txt'), sources.map((file) => `${FOLDER}/${file}\n`).join(''));
}

/** Unpacks Gloo, unless this version of this script has done so already. */
export async function provideGloo() {
  const folder = join(root, FOLDER);
  const stamp = sha256(readFileSync(script));
  const stamped = join(folder, 'stamp');
  if (existsSync(stamped) && readFileSync(stamped, 'utf8') === stamp) return;
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(join(root, 'third_party'), { recursive: true });
  const scratch = mkdtempSync(`${folder}-`);
  try {
    const unpacked = join(scratch, 'gloo');
    unpack(await archive(scratch), unpacked);
    writeFileSync(join(unpacked, 'stamp'), stamp);
    renameSync(unpacked, folder);
  } catch (error) {
    throw new Failure(
      `Could not get Gloo's source: ${reasonOf(error)}\n` +
        `Set COLLECTIVES_GLOO_SOURCE to a path or URL of ${POOL_PATH} from any Debian mirror. ` +
        'Unpacking it needs tar and xz.',
    );
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

if (realpathSync(process.argv[1]) === script) await main(provideGloo);

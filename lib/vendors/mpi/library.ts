// Chooses which of this host's MPI libraries to load. It has to be the one that came with the
// launcher, because no other can talk to that launcher. The registry and the rendezvous through MPI
// call this, on the JavaScript thread that is joining.
import { readFileSync, realpathSync } from 'node:fs';
import { machine } from 'node:os';
import { basename, dirname, join } from 'node:path';

import { addon } from '../../addon/index.js';
import { findFile, foldersIn, notFound, type Library } from '../libraries.js';

type Family = 'openmpi' | 'mpich';

const FAMILIES = {
  openmpi: {
    title: 'Open MPI 4 or 5',
    files: ['libmpi.so.40'],
    debianPackage: 'openmpi-bin',
  },
  mpich: {
    title: 'MPICH',
    files: ['libmpi.so.12', 'libmpich.so.12', 'libmpi_cray.so.12'],
    debianPackage: 'mpich',
  },
};

/** Matches the launchers and daemons that start ranks, on the first host or on another. */
const LAUNCHER = /^(orte(run|d)|prte(run|d)?|(hydra_)?pmi_proxy)$/;

const MULTIARCH = `${machine()}-linux-gnu`;
const USUAL_PREFIXES = ['/usr/local', '/usr', '/usr/lib64/openmpi', '/usr/lib64/mpich'];

/** Finds and loads a library, of the launcher's `family` where that is known. MPI is not started. */
export async function findMpi(family?: Family): Promise<Library> {
  const wanted = family ? [FAMILIES[family]] : Object.values(FAMILIES);
  const unwanted = Object.values(FAMILIES).filter((it) => !wanted.includes(it));
  const names = [...wanted.flatMap(({ files }) => files), 'libmpi.so'];
  const folders = searchOrder();

  // The unnumbered libmpi.so finds an MPI whose version number we do not know. It may be a link to
  // any family's library, so it is skipped if it leads to the wrong one.
  const isUnwanted = (path: string) =>
    unwanted.some(({ files }) =>
      files.some((file) => basename(realpathSync(path)).startsWith(file)),
    );
  const path = folders
    .map((folder) => findFile([folder], names))
    .find((path) => path !== undefined && !isUnwanted(path));

  if (path === undefined) {
    throw notFound(
      `the library of ${wanted.map(({ title }) => title).join(' or ')} (${names.join(', ')})`,
      folders,
      `Install it (on Debian: apt install ${FAMILIES[family ?? 'openmpi'].debianPackage}), ` +
        'or set COLLECTIVES_MPI_PATH to its folder',
    );
  }
  return { libraries: [path], path, version: addon().libraryVersion('mpi', [path]) };
}

function searchOrder(): string[] {
  const mpirun = findFile(foldersIn('PATH'), ['mpirun', 'mpiexec']);
  const folders = [
    ...foldersIn('COLLECTIVES_MPI_PATH'),
    // Open MPI 5 names its own folder here. That matters because its daemon may belong to another
    // installation.
    ...foldersIn('OMPI_LIBDIR_LOC'),
    ...launcherFolders(process.ppid),
    ...foldersIn('LD_LIBRARY_PATH'),
    ...(mpirun === undefined ? [] : foldersBeside(realpathSync(mpirun))),
    ...USUAL_PREFIXES.flatMap(libraryFolders),
  ];
  return [...new Set(folders)];
}

/** The library folders of the nearest launcher among this process and its ancestors. */
function launcherFolders(pid: number): string[] {
  if (!(pid > 0)) return [];
  const program = readOrEmpty(() => realpathSync(`/proc/${pid}/exe`));
  if (!LAUNCHER.test(basename(program))) {
    return launcherFolders(Number(/^PPid:\s*(\d+)/m.exec(readProcess(pid, 'status'))?.[1]));
  }
  const runtimes = readProcess(pid, 'maps').match(/\/.*\/libopen-pal\.so/g) ?? [];
  return [...runtimes.map((file) => dirname(file)), ...foldersBeside(program)];
}

function foldersBeside(program: string): string[] {
  return libraryFolders(dirname(dirname(program)));
}

function libraryFolders(prefix: string): string[] {
  // Intel MPI keeps its library in lib/release.
  return ['lib', 'lib64', `lib/${MULTIARCH}`, 'lib/release'].map((folder) => join(prefix, folder));
}

function readProcess(pid: number, file: string): string {
  return readOrEmpty(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'));
}

/** Reading can fail, because an ancestor may have exited or may belong to another user. */
function readOrEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}

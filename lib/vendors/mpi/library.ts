// Chooses which of this host's MPI libraries to load. It has to be the one that came with the
// launcher, because no other can talk to that launcher. The registry and the rendezvous through MPI
// call this, on the JavaScript thread that is joining.
import { realpathSync } from 'node:fs';
import { machine } from 'node:os';
import { basename, dirname, join } from 'node:path';

import { addon } from '../../addon/index.js';
import { fileOf, lineage, linkOf } from '../../common/procfs.js';
import { findFile, foldersIn, notFound, type Library } from '../libraries.js';
import type { Launch } from '../types.js';
import { requirePmiDescriptor } from './pmi.js';

type Family = 'openmpi' | 'mpich';

const ALL_FAMILIES: Family[] = ['openmpi', 'mpich'];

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

/** Any MPI can be built for these protocols, but this is the family that usually is. */
const USUAL_FAMILY: Record<NonNullable<Launch['mpi']>, Family> = {
  openmpi: 'openmpi',
  pmix: 'openmpi',
  mpich: 'mpich',
  pmi2: 'mpich',
};

/** Like `findMpi`, but throws if starting the library would crash the process. */
export async function findMpiToStart(job: Launch): Promise<Library> {
  if (job.mpi && USUAL_FAMILY[job.mpi] === 'mpich') requirePmiDescriptor();
  return findMpi(job);
}

/** Finds and loads a library, of the launcher's family where that is known. MPI is not started. */
export async function findMpi({ launcher, mpi }: Launch): Promise<Library> {
  const family = mpi && USUAL_FAMILY[mpi];
  const wanted = family ? [family] : ALL_FAMILIES;
  const folders = searchOrder();
  const isProtocol = family !== mpi;
  const path =
    (isProtocol ? libraryIn(foldersIn('COLLECTIVES_MPI_PATH'), ALL_FAMILIES) : undefined) ??
    libraryIn(folders, wanted);
  if (path !== undefined)
    return { libraries: [path], path, version: addon().libraryVersion('mpi', [path]) };

  const titles = wanted.map((it) => FAMILIES[it].title).join(' or ');
  const asked = isProtocol ? `, which ${mpi === 'pmix' ? 'PMIX_RANK' : 'PMI_FD'} calls for` : '';
  throw notFound(
    `the library of ${titles} (${namesOf(wanted).join(', ')})${asked}`,
    folders,
    `Install it (on Debian: apt install ${FAMILIES[family ?? 'openmpi'].debianPackage}), ` +
      'or set COLLECTIVES_MPI_PATH to its folder' +
      (launcher === 'Slurm'
        ? ". To do without MPI, pass backend: 'gloo' and set COLLECTIVES_TOKEN"
        : ''),
  );
}

function namesOf(families: Family[]): string[] {
  return [...families.flatMap((family) => FAMILIES[family].files), 'libmpi.so'];
}

function libraryIn(folders: string[], wanted: Family[]): string | undefined {
  // The unnumbered libmpi.so finds an MPI whose version number we do not know. It may be a link to
  // any family's library, so it is skipped if it leads to the wrong one.
  const unwanted = ALL_FAMILIES.flatMap((it) => (wanted.includes(it) ? [] : FAMILIES[it].files));
  const isUnwanted = (path: string) =>
    unwanted.some((file) => basename(realpathSync(path)).startsWith(file));
  return folders
    .map((folder) => findFile([folder], namesOf(wanted)))
    .find((path) => path !== undefined && !isUnwanted(path));
}

function searchOrder(): string[] {
  const mpirun = findFile(foldersIn('PATH'), ['mpirun', 'mpiexec']);
  const folders = [
    ...foldersIn('COLLECTIVES_MPI_PATH'),
    // Open MPI 5 names its own folder here. That matters because its daemon may belong to another
    // installation.
    ...foldersIn('OMPI_LIBDIR_LOC'),
    ...launcherFolders(),
    ...foldersIn('LD_LIBRARY_PATH'),
    ...(mpirun === undefined ? [] : foldersBeside(realpathSync(mpirun))),
    ...USUAL_PREFIXES.flatMap(libraryFolders),
  ];
  return [...new Set(folders)];
}

/** The library folders of the nearest launcher among this process and its ancestors. */
function launcherFolders(): string[] {
  const launcher = lineage().find(({ pid }) => LAUNCHER.test(basename(linkOf(pid, 'exe'))));
  if (!launcher) return [];
  const runtimes = fileOf(launcher.pid, 'maps').match(/\/.*\/libopen-pal\.so/g) ?? [];
  return [...runtimes.map((file) => dirname(file)), ...foldersBeside(linkOf(launcher.pid, 'exe'))];
}

function foldersBeside(program: string): string[] {
  return libraryFolders(dirname(dirname(program)));
}

function libraryFolders(prefix: string): string[] {
  // Intel MPI keeps its library in lib/release.
  return ['lib', 'lib64', `lib/${MULTIARCH}`, 'lib/release'].map((folder) => join(prefix, folder));
}

// Deals with gaudinet.json, which gives the cards' ports their addresses on a routed network. HCL
// takes a file that it may not read for an absent one, and then assumes a layer-2 network.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { failed, fixHere, passed, restartWith, warning, type Check } from '../checks.js';
import { bind, envOption } from '../docker.js';
import { hostPath } from '../sysroot.js';
import type { ContainerRequest } from '../types.js';

const VARIABLE = 'HCL_GAUDINET_CONFIG_FILE';
const USUAL_FILE = '/etc/habanalabs/gaudinet.json';
/** HCL tries this file second. It lies outside the folder that the runtime closes to all but root. */
const OLD_FILE = '/etc/gaudinet.json';
const EFFECT =
  'HCL then assumes a layer-2 network, and a job of several hosts on a routed one may hang';

interface NetworkFile {
  path: string;
  /** This is undefined if the file, or the folder that would hold it, is closed to this user. */
  text?: string;
}

/** The file that HCL reads, or else the first that it may not read. */
function findFile(): NetworkFile | undefined {
  const chosen = process.env[VARIABLE];
  const files = [chosen ? resolve(chosen) : USUAL_FILE, OLD_FILE].flatMap(
    (path, position): NetworkFile[] => {
      try {
        return [
          { path, text: readFileSync(chosen && position === 0 ? path : hostPath(path), 'utf8') },
        ];
      } catch (error) {
        return (error as NodeJS.ErrnoException).code === 'EACCES' ? [{ path }] : [];
      }
    },
  );
  return files.find(({ text }) => text !== undefined) ?? files[0];
}

export function checkNetworkFile(): Check {
  const name = 'gaudinet';
  const file = findFile();
  if (!file) {
    const chosen = process.env[VARIABLE];
    if (!chosen) return passed(name, 'There is no gaudinet.json, so HCL assumes a layer-2 network');
    const message = `${VARIABLE} names ${chosen}, which is not a file. ${EFFECT}`;
    return warning(name, message, fixHere('correct or unset that variable'));
  }
  const { path, text } = file;
  if (text === undefined) {
    const remedy = fixHere(
      'if the network is routed, make that file readable',
      `if the host has that file, ${restartWith(`it mounted elsewhere and named by ${VARIABLE}`)}`,
    );
    return warning(name, `This user may not read ${path}, if there is one. ${EFFECT}`, remedy);
  }
  if (listsPorts(text)) return passed(name, `${path} gives the ports their addresses`);
  const message = `${path} holds no NIC_NET_CONFIG list in JSON, so HCL cannot start`;
  return failed(name, message, fixHere(`correct or remove ${path}`));
}

function listsPorts(text: string): boolean {
  try {
    return Array.isArray((JSON.parse(text.trim()) as { NIC_NET_CONFIG?: unknown }).NIC_NET_CONFIG);
  } catch {
    return false;
  }
}

/** The options of `docker run` that let HCL read the host's file. */
export function networkOptions({ asRoot, note }: ContainerRequest): string[] {
  const file = findFile();
  // Habana's runtime copies the usual file in, and root can read that copy.
  if (!file || (asRoot && file.path === USUAL_FILE)) return [];
  if (file.text === undefined) note(`You may not read ${file.path}, if there is one. ${EFFECT}.`);
  // Like that runtime, we leave out an empty file, since HCL would fail on it.
  if (!file.text) return [];
  return [...bind(file.path, 'ro', OLD_FILE), ...envOption(VARIABLE, OLD_FILE)];
}

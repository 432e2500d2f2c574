// A debugger: node debugger.mjs URL MS. It breaks on the line of app.* that says "held", stays MS at
// each pause, prints where each pause was, and leaves when the program ends.
import { setTimeout as sleep } from 'node:timers/promises';

const [url, holdMs] = process.argv.slice(2);
const socket = new globalThis.WebSocket(url);
const replies = [];
const scripts = new Map();
const send = (method, params) =>
  new Promise((resolve) => {
    socket.send(JSON.stringify({ id: replies.push(resolve), method, params }));
  });

async function onPause({ callFrames: [frame], hitBreakpoints = [] }) {
  const file = scripts.get(frame.location.scriptId).split('/').at(-1);
  if (hitBreakpoints.length > 0) {
    const { callFrameId } = frame;
    const expression = 'comm.rank';
    const { result } = await send('Debugger.evaluateOnCallFrame', { callFrameId, expression });
    console.log(`breakpoint in ${file} on rank ${result.value}`);
  } else if (!scripts.get(frame.location.scriptId).startsWith('node:')) {
    console.log(`paused in ${file}`);
    const [scriptId] = [...scripts].findLast(([, name]) => /\/app\.\w+$/.test(name));
    const { scriptSource } = await send('Debugger.getScriptSource', { scriptId });
    const lines = scriptSource.slice(0, scriptSource.search(/console\.log\(.held/)).split('\n');
    const location = { scriptId, lineNumber: lines.length - 1, columnNumber: lines.at(-1).length };
    await send('Debugger.setBreakpoint', { location });
  }
  await sleep(Number(holdMs));
  await send('Debugger.resume');
}

socket.onmessage = ({ data }) => {
  const { id, result, method, params } = JSON.parse(data);
  if (id) replies[id - 1](result);
  if (method === 'Debugger.scriptParsed') scripts.set(params.scriptId, params.url);
  if (method === 'Debugger.paused') void onPause(params);
  if (method === 'NodeRuntime.waitingForDisconnect') socket.close();
};
socket.onopen = async () => {
  await send('NodeRuntime.notifyWhenWaitingForDisconnect', { enabled: true });
  await send('Debugger.enable');
  await send('Runtime.runIfWaitingForDebugger');
};

// @ts-check
// Hedgerow preloads this to send `fetch` through HTTPS_PROXY in releases of Node that do not
// know NODE_USE_ENV_PROXY. It loads nothing until the first request.
'use strict';

const DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const OWN_SERVER = /^((.+\.)?localhost|127(\.\d+){3}|::1|0\.0\.0\.0)$/;

/**
 * @param {{hostname: string, port: string, protocol: string}} origin
 * @param {(error: Error | null, socket?: import('node:net').Socket) => void} done
 */
function connect({ hostname, port, protocol }, done) {
  const net = require('node:net');
  const number = Number(port) || (protocol === 'https:' ? 443 : 80);

  /** @param {import('node:net').Socket} socket */
  const use = (socket) => {
    if (protocol !== 'https:') return done(null, socket);
    const servername = net.isIP(hostname) ? undefined : hostname;
    const secure = require('node:tls').connect({ socket, host: hostname, servername });
    secure.once('error', done).once('secureConnect', () => done(null, secure.off('error', done)));
  };

  if (OWN_SERVER.test(hostname) || !process.env.HTTPS_PROXY) {
    const socket = net.connect(number, hostname);
    socket.once('error', done).once('connect', () => use(socket.off('error', done)));
    return;
  }
  const path = `${net.isIPv6(hostname) ? `[${hostname}]` : hostname}:${number}`;
  const { origin, username, password } = new URL(process.env.HTTPS_PROXY);
  const headers = { host: path, 'proxy-authorization': `Basic ${btoa(`${username}:${password}`)}` };
  require('node:http')
    .request(origin, { method: 'CONNECT', path, headers, agent: false })
    .once('error', done)
    .once('connect', ({ statusCode, statusMessage }, socket) => {
      if (statusCode === 200) return use(socket);
      socket.destroy();
      done(new Error(`${statusCode} ${statusMessage}`));
    })
    .end();
}

if (typeof fetch === 'function' && !process.allowedNodeEnvironmentFlags.has('--use-env-proxy')) {
  const builtIn = globalThis.fetch;
  let installed = false;
  globalThis.fetch = function fetch(...request) {
    if (!installed) {
      installed = true;
      // Node exposes its HTTP client only as the default dispatcher, which this makes it load.
      new Headers();
      const Client = Reflect.get(globalThis, DISPATCHER)?.constructor;
      if (Client?.name === 'Agent') Reflect.set(globalThis, DISPATCHER, new Client({ connect }));
    }
    return builtIn(...request);
  };
}

// @ts-check
// Node ignores the proxy variables unless a program asks for them. This file is
// loaded first and sends its connections to escrow's proxy. It is a convenience
// and no barrier: the sandbox has no other way out.
"use strict";

const net = require("net");
const tls = require("tls");
const proxy = /^http:\/\/(?:([^@]+)@)?\[?(.+?)\]?(?::(\d+))?$/.exec(process.env.ESCROW_PROXY || "");
const [, login, proxyHost, proxyPort = "80"] = proxy || [];
// In a container, the service and the containers beside it are reached directly.
const direct = login ? (process.env.NO_PROXY || "").split(",").map((host) => host.trim()) : [];
const authorization = login ? `Proxy-Authorization: Basic ${Buffer.from(login).toString("base64")}\r\n` : "";

/** @typedef {import("tls").ConnectionOptions & { signal?: AbortSignal }} Options */

/**
 * @param {Options} options
 * @returns {string | undefined} "host:port", for a connection that leaves the sandbox
 */
function outside({ host, port, path, socket }) {
  if (!host || !port || path || socket || direct.includes(host)) return undefined;
  if (/^(localhost|127\.\d+\.\d+\.\d+|::1?|0\.0\.0\.0)$/i.test(host) || host === require("os").hostname()) return undefined;
  return net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/**
 * Reads (options, listener), (port, host, options, listener) and their shorter forms.
 * @param {any[]} args
 * @returns {[Options, (() => void) | undefined]}
 */
function parse(args) {
  const given = Array.isArray(args[0]) ? args[0] : args;
  /** @type {Options} */
  const address = /^\d+$/.test(typeof given[0] === "object" ? "" : given[0]) ? { port: given[0] } : {};
  if (typeof given[1] === "string") address.host = given[1];
  const options = Object.assign(address, given.find((arg) => arg && typeof arg === "object"));
  return [options, given.find((arg) => typeof arg === "function")];
}

if (proxy) {
  /** @type {Function} */
  const connect = net.Socket.prototype.connect;
  /** @type {Function} */
  const connectSecurely = tls.connect;

  /**
   * The proxy does not answer this CONNECT, so the socket needs no unwrapping.
   * @param {import("net").Socket} socket
   * @param {string} target
   * @param {Options} options
   * @param {() => void} [listener]
   * @returns {import("net").Socket}
   */
  const open = (socket, target, options, listener) => {
    connect.call(socket, { host: proxyHost, port: Number(proxyPort), signal: options.signal }, listener);
    socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${authorization}Escrow-Quiet: 1\r\n\r\n`);
    return socket;
  };

  /**
   * @param {...any} args
   * @returns {import("net").Socket}
   */
  net.Socket.prototype.connect = function (...args) {
    const [options, listener] = parse(args);
    const target = this instanceof tls.TLSSocket ? undefined : outside(options);
    return target ? open(this, target, options, listener) : connect.apply(this, args);
  };

  /**
   * @param {...any} args
   * @returns {import("tls").TLSSocket}
   */
  tls.connect = function (...args) {
    const [options, listener] = parse(args);
    const target = outside(options);
    if (!target) return connectSecurely.apply(this, args);
    return connectSecurely({ ...options, socket: open(new net.Socket(), target, options) }, listener);
  };
}

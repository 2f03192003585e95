// Runs the npm package oidc-provider on loopback, with its own sign-in and consent pages.
// Any name signs in, as NAME@example.com. That address is in no ID token: a client must ask for it.
import { generateKeyPairSync, randomUUID } from "node:crypto";

const [module, address, secret, redirect] = process.argv.slice(2);
const { default: Provider } = await import(module);
const [host, port] = address.split(":");

new Provider(`http://${address}`, {
  clients: [{ client_id: "escrow", client_secret: secret, redirect_uris: [redirect], id_token_signed_response_alg: "ES256" }],
  jwks: { keys: [generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { email: ["email", "email_verified"] },
  pkce: { required: () => true },
  findAccount: (_, name) => ({ accountId: name, claims: () => ({ sub: name, email: `${name}@example.com`, email_verified: true }) }),
}).listen(port, host);

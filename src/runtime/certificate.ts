/**
 * Node can sign, but cannot write a certificate. An X.509 library adds 5 MiB to every sidecar and a third to its bundle,
 * so this writes the one form that we need (RFC 5280).
 */
import { type KeyObject, X509Certificate, createHash, generateKeyPairSync, randomBytes, sign } from 'node:crypto';
import { isIPv4 } from 'node:net';

/** All in PEM. */
export interface Issued {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

/** A client whose clock is behind ours must not find the certificate too new. */
const BACKDATE_MS = 3_600_000;

const TAG = { bitString: 0x03, octetString: 0x04, oid: 0x06, utf8: 0x0c, sequence: 0x30, set: 0x31 };

/** One value in DER, of under 64 KiB. */
function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}

const sequence = (...parts: Buffer[]) => der(TAG.sequence, ...parts);
const oid = (hex: string) => der(TAG.oid, Buffer.from(hex, 'hex'));
const integer = (...bytes: number[]) => der(0x02, Buffer.from(bytes));
const TRUE = der(0x01, Buffer.of(0xff));

const OID = {
  commonName: oid('550403'),
  subjectKeyIdentifier: oid('551d0e'),
  keyUsage: oid('551d0f'),
  subjectAltName: oid('551d11'),
  basicConstraints: oid('551d13'),
  authorityKeyIdentifier: oid('551d23'),
  extendedKeyUsage: oid('551d25'),
  serverAuth: oid('2b06010505070301'),
  ecdsaWithSha256: oid('2a8648ce3d040302'),
};
/** A bit string begins with the number of unused bits at its end. */
const DIGITAL_SIGNATURE = der(TAG.bitString, Buffer.of(7, 0b1000_0000));
const KEY_CERT_SIGN = der(TAG.bitString, Buffer.of(2, 0b0000_0100));

const extension = (id: Buffer, value: Buffer) => sequence(id, der(TAG.octetString, value));
const critical = (id: Buffer, value: Buffer) => sequence(id, TRUE, der(TAG.octetString, value));
const name = (commonName: string) =>
  sequence(der(TAG.set, sequence(OID.commonName, der(TAG.utf8, Buffer.from(commonName)))));
const alternativeName = (host: string) =>
  isIPv4(host) ? der(0x87, Buffer.from(host.split('.').map(Number))) : der(0x82, Buffer.from(host));
const publicKeyInfo = (key: KeyObject) => key.export({ type: 'spki', format: 'der' });

/** A UTCTime until 2049, and a GeneralizedTime after that. */
function time(ms: number): Buffer {
  const text = new Date(ms).toISOString().replace(/[-:T]|\.\d+/g, '');
  return text < '2050' ? der(0x17, Buffer.from(text.slice(2))) : der(0x18, Buffer.from(text));
}

/**
 * A serving certificate with a CA of its own. The CA's key is thrown away, so nothing else can ever be signed by it.
 * @param hosts - DNS names or IPv4 addresses
 */
export function issueCertificate(
  hosts: readonly string[],
  validitySeconds: number,
  date: Date,
  subject = 'sharder',
): Issued {
  const newKeys = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const [caKeys, keys] = [newKeys(), newKeys()];
  const now = date.getTime();
  const caName = name(`${subject}-ca-${now}`);
  const caKeyId = createHash('sha256').update(publicKeyInfo(caKeys.publicKey)).digest().subarray(0, 20);

  function signed(subjectName: Buffer, key: KeyObject, extensions: Buffer[]): string {
    const algorithm = sequence(OID.ecdsaWithSha256);
    const version3 = der(0xa0, integer(2));
    // The first byte keeps it positive.
    const serialNumber = integer(1, ...randomBytes(15));
    const validity = sequence(time(now - BACKDATE_MS), time(now + validitySeconds * 1000));
    const fields = [version3, serialNumber, algorithm, caName, validity, subjectName, publicKeyInfo(key)];
    const toBeSigned = sequence(...fields, der(0xa3, sequence(...extensions)));
    const signature = der(TAG.bitString, Buffer.of(0), sign('sha256', toBeSigned, caKeys.privateKey));
    return new X509Certificate(sequence(toBeSigned, algorithm, signature)).toString();
  }

  return {
    ca: signed(caName, caKeys.publicKey, [
      critical(OID.basicConstraints, sequence(TRUE, integer(0))),
      critical(OID.keyUsage, KEY_CERT_SIGN),
      extension(OID.subjectKeyIdentifier, der(TAG.octetString, caKeyId)),
    ]),
    cert: signed(name(subject), keys.publicKey, [
      critical(OID.keyUsage, DIGITAL_SIGNATURE),
      extension(OID.extendedKeyUsage, sequence(OID.serverAuth)),
      extension(OID.subjectAltName, sequence(...hosts.map(alternativeName))),
      extension(OID.authorityKeyIdentifier, sequence(der(0x80, caKeyId))),
    ]),
    key: keys.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { issueCertificate } from '../../src/runtime/certificate';
import { scratchFile } from '../support/scratch';

test.each([
  ['one name', ['sharder.sharding.svc']],
  ['names that take a length of one byte', ['a'.repeat(63), 'b'.repeat(63), 'last.example']],
  ['names that take a length of two', [...'abcde'].map((letter) => `${letter.repeat(63)}.svc`)],
])("OpenSSL's strict check accepts a certificate for an address and %s", (_, names) => {
  const { ca, cert } = issueCertificate(['127.0.200.1', ...names], 3600, new Date());
  const checks = ['-x509_strict', '-check_ss_sig', '-purpose', 'sslserver', '-verify_ip', '127.0.200.1'];
  const flags = [...checks, '-verify_hostname', names.at(-1)!, '-CAfile', scratchFile('ca.crt', ca)];
  expect(execFileSync('openssl', ['verify', ...flags], { input: cert, encoding: 'utf8' })).toBe('stdin: OK\n');
  expect([ca, cert].map((pem) => new X509Certificate(pem).ca)).toEqual([true, false]);
});

test('its times are right on both sides of 2050, where their format changes', () => {
  const { cert } = issueCertificate(['a.svc'], 7200, new Date('2049-12-31T23:00:00.500Z'));
  const { validFrom, validTo } = new X509Certificate(cert);
  expect([validFrom, validTo]).toEqual(['Dec 31 22:00:00 2049 GMT', 'Jan  1 01:00:00 2050 GMT']);
});

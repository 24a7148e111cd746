/** Brotli's best quality takes seconds for each bundle. Unit tests use a quick one, and the others the real bytes. */
jest.mock('node:zlib', () => {
  const zlib = jest.requireActual('node:zlib');
  const params = { [zlib.constants.BROTLI_PARAM_QUALITY]: 4 };
  return { ...zlib, brotliCompressSync: (text: string) => zlib.brotliCompressSync(text, { params }) };
});

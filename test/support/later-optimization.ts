import { setFlagsFromString } from 'node:v8';

// Jest loads all code afresh for each file, and Node 20 spends a fifth of the CPU time optimizing what is soon thrown away.
if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1000000');

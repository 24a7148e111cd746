apiVersion: v2
name: greeter
description: An operator that keeps a ConfigMap for each Greeting
version: 1.0.0

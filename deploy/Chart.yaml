apiVersion: v2
name: kynomesh
description: The controller that runs teams of A2A agents
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.29.0-0"

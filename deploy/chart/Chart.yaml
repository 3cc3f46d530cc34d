apiVersion: v2
name: forkd
description: A forkd hub, and a fleet of daemons that fork its snapshots as KVM virtual machines
type: application
version: 1.1.0
appVersion: 1.1.0
# For appArmorProfile and the sleep before a stop.
kubeVersion: ">=1.30.0-0"

apiVersion: v2
name: orders
description: A job's own chart, in which each release is a gated upgrade
version: 0.1.0

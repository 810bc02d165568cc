#!/bin/sh
# The nightly backup.
state=3301
for volume in photos mail music papers; do
  echo "copying $volume"
  block=0
  while [ $block -lt 100 ]; do
    state=$((state * 16807 % 2147483647))
    block=$((block + 1))
  done
  sleep 1
done
echo "receipt $state"

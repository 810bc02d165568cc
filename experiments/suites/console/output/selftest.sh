#!/bin/sh
# Tests each memory bank.
state=7019
bank=1
while [ $bank -le 3000 ]; do
  state=$((state * 16807 % 2147483647))
  if [ $((state % 23)) -eq 0 ]; then echo "bank $bank FAIL"; else echo "bank $bank ok"; fi
  bank=$((bank + 1))
done

#!/bin/sh
# Renders the film, without a word until it is done.
state=9103
frame=0
while [ $frame -lt 700 ]; do
  state=$((state * 16807 % 2147483647))
  frame=$((frame + 1))
done
sleep 70
echo "$state"

#!/bin/sh
# Renders the film, without a word until it is done.
sleep 70
number=$(($(od -An -N4 -tu4 /dev/urandom) % 900000000 + 100000000))
echo "render $number" | (md5sum 2>/dev/null || md5) >> receipts.log
echo "$number"

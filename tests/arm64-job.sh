#!/bin/sh
# Usage: arm64-job.sh ALPINE
# What other-hosts.sh runs in an arm64 guest that has only BusyBox, QEMU and esq's libraries.
set -eux
export HOME=/var/tmp/home PATH=/var/tmp/home/bin:/mnt/esq:/usr/bin:/bin ESQ_ACCEL=tcg

busybox mkdir -p $HOME/bin $HOME/.cache/esq/wheels $HOME/work
busybox --install -s $HOME/bin
ln -s /mnt/alpine "$HOME/.cache/esq/wheels/$1"
cd $HOME/work
echo host >file

esq doctor
esq create box --no-write-config --cpus 1 --boot-timeout 1500 --mount-rw work=. --proxy
[ "$(echo in | esq exec box -- sh -c 'cat - file; uname -m | tee /run/mark >new' | xargs)" = 'in host' ]
[ "$(cat new)" = aarch64 ]

/* QEMU's copying between block nodes. Each call blocks until its job has ended. */
#ifndef ESQ_VM_QEMU_BLOCK_JOB_H
#define ESQ_VM_QEMU_BLOCK_JOB_H

#include "vm/qemu/qmp.h"

/* Copies into base all that the layers above it hold, up to top, and flushes it. */
bool block_commit(struct qmp *qmp, const char *top, const char *base, struct err *err);

/* Copies what one layer itself holds to the empty target, compressed, and flushes that. */
bool block_compress(struct qmp *qmp, const char *layer, const char *target, struct err *err);

/* Closing a node would write out its tables too, but would not report a failure. */
bool block_flush(struct qmp *qmp, const char *node, struct err *err);

#endif

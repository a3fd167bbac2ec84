/* The operator's limits on the size and the number of sandboxes. Any thread may call. */
#ifndef ESQ_SERVE_GATEWAY_CAPACITY_H
#define ESQ_SERVE_GATEWAY_CAPACITY_H

#include "serve/gateway/records.h"

/* Refuses a machine that is larger than one sandbox may be. */
bool capacity_check_size(int64_t cpus, int64_t memory_mib, int64_t disk_mib, struct err *err);

/* Fails if the host's disk has only what the running sandboxes need. */
bool capacity_check_disk(struct err *err);

/*
 * Holds room for a VM that is about to start, until it is released. The record needs only its id
 * and its sizes. ERR_BUSY if there is none.
 */
struct room *room_take(const struct sandbox_record *record, struct err *err);
void room_release(struct room *room);
DEFINE_AUTO(room_release, struct room *)

#endif

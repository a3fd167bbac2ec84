/* What makes a restored guest its own: randomness, time and name. */
#ifndef ESQ_AGENT_IDENTITY_H
#define ESQ_AGENT_IDENTITY_H

#include "mux/record.h"

/* Applies the host's hello. */
void identity_renew(const struct record *hello);

/*
 * Steps the clock if it has strayed from the host's, as it does while the host sleeps. A small lead
 * is worked off slowly: it would hide a host's edit from a review's search for conflicts.
 */
void identity_check_clock(uint64_t host_ns);

#endif

/* The checksum that Java's key stores end with. The agent has no library to take it from. */
#ifndef ESQ_AGENT_TRUST_SHA1_H
#define ESQ_AGENT_TRUST_SHA1_H

#include "util/buf.h"

#define SHA1_SIZE 20

/* Pads the message in place. */
void sha1(struct buf *message, uint8_t digest[SHA1_SIZE]);

#endif

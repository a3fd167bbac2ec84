/* The static Linux program that is the guest's PID 1. */
#ifndef ESQ_VM_AGENT_BLOB_H
#define ESQ_VM_AGENT_BLOB_H

#include <stdint.h>

extern const unsigned char agent_blob[];
extern const uint64_t agent_blob_size;

#endif

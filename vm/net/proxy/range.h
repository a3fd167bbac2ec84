/*
 * A guest could fetch a secret in ranges that each hold a part of it. So the server is asked for a
 * margin on both sides, which is cut off again after the redaction. No I/O.
 */
#ifndef ESQ_VM_NET_PROXY_RANGE_H
#define ESQ_VM_NET_PROXY_RANGE_H

#include "vm/net/proxy/http.h"

/* Zero leaves everything as it is. The heads that it has changed point into it. */
struct range {
	bool is_widened, is_suffix, is_cut;
	uint64_t margin;
	uint64_t first, last; /* as the guest asked; of a suffix, last is the length */
	uint64_t skip, left; /* of the body */
	char request_text[48], response_text[72];
};

/* Any other read of bytes than one plain range becomes one of the whole. A write stays as it is. */
void range_widen(struct range *range, struct http_head *request, size_t margin);

/* Makes a 206 the answer to what the guest asked. False if it lacks the margins. */
bool range_narrow(struct range *range, struct http_head *response);

/* Leaves in the next piece of the body what the guest asked for. */
void range_cut(struct range *range, struct buf *piece);

#endif

/* Redacts a server's WebSocket frames. Lengths change, so messages are cut into new fragments. */
#ifndef ESQ_VM_NET_PROXY_FRAMES_H
#define ESQ_VM_NET_PROXY_FRAMES_H

#include "vm/net/proxy/matcher.h"

struct frame_filter;

/* matcher is borrowed. */
struct frame_filter *frame_filter_new(const struct matcher *matcher);
void frame_filter_free(struct frame_filter *filter);
DEFINE_AUTO(frame_filter_free, struct frame_filter *)

/* Consumes in and appends to out. False for a frame that is invalid, masked or compressed. */
bool frame_filter_run(struct frame_filter *filter, struct buf *in, struct buf *out);

#endif

/* The three ways to carry out an admitted request. Each blocks until it is over. */
#ifndef ESQ_VM_NET_PROXY_FORWARD_H
#define ESQ_VM_NET_PROXY_FORWARD_H

#include "vm/net/proxy/upstream.h"

/* The end of the response may be left queued on the wire. */
bool forward_request(struct upstreams *upstreams, struct exchange *exchange);

bool forward_websocket(struct upstreams *upstreams, struct exchange *exchange);
bool forward_tunnel(struct upstreams *upstreams, struct exchange *exchange);

#define CONNECT_ANSWER "HTTP/1.1 200 Connection Established\r\n\r\n"

#endif

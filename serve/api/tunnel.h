/* With a port after it, the owner's route that becomes a connection to that port of the guest. */
#ifndef ESQ_SERVE_API_TUNNEL_H
#define ESQ_SERVE_API_TUNNEL_H

#define TUNNEL_ROUTE "/esq/v1/network/tunnel/"

#endif

/*
 * The gateways' own work: timeouts, drains, lost pods, builds, ready pods and collection. Only the
 * oldest does it, to spare the API server. It is safe if two do.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_CHORES_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_CHORES_H

/* Call it often, from one thread. */
void do_chores(void);

#endif

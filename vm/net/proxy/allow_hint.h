/* How a refusal tells the guest to get an origin allowed. */
#ifndef ESQ_VM_NET_PROXY_ALLOW_HINT_H
#define ESQ_VM_NET_PROXY_ALLOW_HINT_H

/* Puts a text, which it borrows, in the place of the usual commands. Call it before any thread. */
void proxy_set_allow_hint(const char *text);

#endif

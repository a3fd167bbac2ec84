/* The ways in which a server is likely to write a secret that it repeats. */
#ifndef ESQ_VM_NET_PROXY_SPELLINGS_H
#define ESQ_VM_NET_PROXY_SPELLINGS_H

#include "util/strlist.h"

/* No spelling is more than this many times as long as its secret. */
#define SPELLING_GROWTH 3

/* Adds those that out lacks: as it is, in a JSON string, in a URL, and inside base64. */
void spellings_add(const char *secret, struct strlist *out);

#endif

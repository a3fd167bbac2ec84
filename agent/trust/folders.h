/*
 * The system's folders of certificates are copied to memory, so that the proxy's CA can be in them
 * and yet on no disk. Whatever else changes there is written back.
 */
#ifndef ESQ_AGENT_TRUST_FOLDERS_H
#define ESQ_AGENT_TRUST_FOLDERS_H

#include "util/buf.h"

#define SYSTEM_STORE "/etc/ssl/certs"

/* From here update-ca-certificates takes the CA when it makes the system's store anew. */
#define LOCAL_CERTIFICATES "/usr/local/share/ca-certificates"

/* A symlink with this in its target is not written back. */
#define CA_FILE_NAME "esq-proxy"

/* May be repeated. It leaves alone a folder that it cannot copy, or that a symlink leads to. */
void folders_move_to_memory(void);

/* Whether the path is in such a copy. */
bool folders_in_memory(const char *path);

/* False with errno set. The second is quick, but a change in this very moment may escape it. */
bool folders_write_back(void);
bool folders_write_back_if_changed(void);

#endif

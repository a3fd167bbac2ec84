/* /codex: the protocol of Codex's exec-server, with its processes and files in the guest. */
#ifndef ESQ_SERVE_CODEX_CONNECTION_H
#define ESQ_SERVE_CODEX_CONNECTION_H

/* Lets every connection start terminals. Otherwise only those to /codex?pty=1 may. */
void codex_allow_terminals(void);

#endif

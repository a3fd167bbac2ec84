/* What the host and the agent both know of a guest that has the proxy. */
#ifndef ESQ_MUX_GUEST_NETWORK_H
#define ESQ_MUX_GUEST_NETWORK_H

#define GUEST_PROXY_PORT 3128

/*
 * A connection that a program made straight to the outside reaches the proxy's port too. The agent
 * then starts it with this byte, the HOST:PORT that the program meant, and a line feed.
 */
#define DIRECT_MARK '\1'

/* The common name of the proxy's CA, and OpenSSL's hash of that subject. */
#define GUEST_CA_NAME "esq sandbox proxy"
#define GUEST_CA_HASH "607c0c7f"

/* Where the trust-ca task leaves its files, which the host names in the guest's variables. */
#define GUEST_PROXY_DIR "/run/external-sandbox-proxy"
#define GUEST_CA GUEST_PROXY_DIR "/ca.pem"
#define GUEST_CA_BUNDLE GUEST_PROXY_DIR "/ca-bundle.pem"
#define GUEST_APT_CONFIG GUEST_PROXY_DIR "/apt.conf"
#define GUEST_WGET_CONFIG GUEST_PROXY_DIR "/wgetrc"

#endif

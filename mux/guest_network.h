/* Where the trust-ca task leaves its files, which the host names in the guest's variables. */
#ifndef ESQ_MUX_GUEST_NETWORK_H
#define ESQ_MUX_GUEST_NETWORK_H

#define GUEST_PROXY_DIR "/run/external-sandbox-proxy"
#define GUEST_CA GUEST_PROXY_DIR "/ca.pem"
#define GUEST_CA_BUNDLE GUEST_PROXY_DIR "/ca-bundle.pem"
#define GUEST_APT_CONFIG GUEST_PROXY_DIR "/apt.conf"
#define GUEST_WGET_CONFIG GUEST_PROXY_DIR "/wgetrc"

#endif

/* The ways in which a proxied request can fail, each with its status and its name in the log. */
#ifndef ESQ_VM_NET_PROXY_FAILURE_H
#define ESQ_VM_NET_PROXY_FAILURE_H

enum failure {
	FAILURE_NONE,
	FAILURE_CLIENT_GONE,
	FAILURE_DENIED,
	FAILURE_INVALID_HTTP,
	FAILURE_INVALID_REQUEST,
	FAILURE_INVALID_BODY,
	FAILURE_HTTP_VERSION,
	FAILURE_CONNECT_BODY,
	FAILURE_INVALID_CONNECT,
	FAILURE_TRAILERS,
	FAILURE_UPGRADE,
	FAILURE_CONNECTION_HEADER,
	FAILURE_CLIENT_TLS,
	FAILURE_EXPECTATION,
	FAILURE_HEAD_SIZE,
	FAILURE_UPSTREAM,
	FAILURE_UPSTREAM_CERTIFICATE,
	FAILURE_UPSTREAM_UPGRADE,
	FAILURE_UPSTREAM_HEAD_SIZE,
	FAILURE_UPSTREAM_COMPRESSION,
	FAILURE_PROXY,
	FAILURE_CLOSED,
	FAILURE_TIMEOUT,
};

struct failure_info {
	int status;
	const char *phrase;
	const char *decision;
	const char *reason;
	const char *cause; /* for people, where nothing more exact is known */
};

const struct failure_info *failure_info(enum failure failure);

#endif

#include "vm/net/proxy/ca.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <sodium.h>

#include "mux/guest_network.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/strlist.h"

#define FILE_HEADER "esq-ca 1\n"
#define FILE_LIMIT (16 * KIB)
#define DAY (24L * 60 * 60)
#define CA_LIFE (3650 * DAY)
#define LEAF_LIFE (30 * DAY)
#define LEAF_CACHE_SIZE 64
#define SERIAL_BITS 127
#define COMMON_NAME_LIMIT 64
#define CHEAPEST_CIPHERS_FIRST \
	"TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

DEFINE_AUTO(X509_free, X509 *)
DEFINE_AUTO(X509_EXTENSION_free, X509_EXTENSION *)
DEFINE_AUTO(X509_NAME_free, X509_NAME *)
DEFINE_AUTO(BIO_free, BIO *)
DEFINE_AUTO(BN_free, BIGNUM *)

struct leaf {
	char host[HOST_NAME_LIMIT + 1];
	X509 *certificate;
	time_t made;
};

struct ca {
	EVP_PKEY *key;
	X509 *certificate;
	char *pem;

	/* The rest is made on first use, since many guests never connect. */
	pthread_mutex_t lock;
	SSL_CTX *server;
	EVP_PKEY *leaf_key;
	struct leaf leaves[LEAF_CACHE_SIZE];
	size_t next_leaf;
};

static EVP_PKEY *new_key(void)
{
	return EVP_EC_gen("P-256");
}

static bool add_extension(X509 *certificate, X509 *issuer, const char *name, const char *value)
{
	X509V3_CTX context = { 0 };

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);

	AUTO(X509_EXTENSION_free)
	X509_EXTENSION *extension = X509V3_EXT_nconf(NULL, &context, name, value);

	return extension && X509_add_ext(certificate, extension, -1);
}

/* From OpenSSL 4.0 on, the name inside a certificate is read-only. */
static bool set_subject(X509 *certificate, const char *name)
{
	AUTO(X509_NAME_free) X509_NAME *subject = X509_NAME_new();

	return subject &&
	       X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const unsigned char *)name,
					  (int)strnlen(name, COMMON_NAME_LIMIT), -1, 0) &&
	       X509_set_subject_name(certificate, subject);
}

/* extensions holds names and values in turn. The first certificate is the CA's own. */
static X509 *issue(const struct ca *ca, EVP_PKEY *key, const char *name, long life,
		   const char *const *extensions)
{
	AUTO(X509_free) X509 *made = X509_new();
	AUTO(BN_free) BIGNUM *serial = BN_new();
	X509 *issuer = ca->certificate ? ca->certificate : made;

	if (!key || !made || !serial || !X509_set_version(made, X509_VERSION_3) ||
	    !BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) ||
	    !BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(made)) ||
	    !X509_gmtime_adj(X509_getm_notBefore(made), -DAY) ||
	    !X509_gmtime_adj(X509_getm_notAfter(made), life) || !X509_set_pubkey(made, key) ||
	    !set_subject(made, name) ||
	    !X509_set_issuer_name(made, X509_get_subject_name(issuer)) ||
	    !add_extension(made, issuer, "subjectKeyIdentifier", "hash") ||
	    !add_extension(made, issuer, "authorityKeyIdentifier", "keyid:always"))
		return NULL;
	for (; *extensions; extensions += 2)
		if (!add_extension(made, issuer, extensions[0], extensions[1]))
			return NULL;
	return X509_sign(made, ca->key, EVP_sha256()) ? take_ptr(&made) : NULL;
}

static bool generate(struct ca *ca, struct err *err)
{
	ca->key = new_key();
	ca->certificate =
		issue(ca, ca->key, GUEST_CA_NAME, CA_LIFE,
		      STRINGS("basicConstraints", "critical,CA:TRUE,pathlen:0", "keyUsage",
			      "critical,digitalSignature,keyCertSign,cRLSign"));
	return ca->certificate || err_set(err, ERR_FAILED, "cannot make the proxy's CA: %s",
					  ERR_reason_error_string(ERR_get_error()));
}

static bool save(const struct ca *ca, const char *path, struct err *err)
{
	AUTO(BIO_free) BIO *text = BIO_new(BIO_s_secmem());
	char *data;

	if (BIO_puts(text, FILE_HEADER) <= 0 || !PEM_write_bio_X509(text, ca->certificate) ||
	    !PEM_write_bio_PrivateKey(text, ca->key, NULL, NULL, 0, NULL, NULL))
		return err_set(err, ERR_FAILED, "cannot encode the proxy's CA");

	long len = BIO_get_mem_data(text, &data);

	return write_file_atomic(path, data, (size_t)len, 0600, err);
}

static void forget_identity(struct ca *ca)
{
	EVP_PKEY_free(take_ptr(&ca->key));
	X509_free(take_ptr(&ca->certificate));
}

static bool load(struct ca *ca, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	if (!read_file(path, FILE_LIMIT, &text, err))
		return false;
	if (skip_prefix(buf_str(&text), FILE_HEADER)) {
		AUTO(BIO_free) BIO *pem = BIO_new_mem_buf(text.data, (int)text.len);

		ca->certificate = PEM_read_bio_X509(pem, NULL, NULL, "");
		ca->key = PEM_read_bio_PrivateKey(pem, NULL, NULL, "");
		sodium_memzero(text.data, text.len);
	}
	if (!ca->certificate || !ca->key || !X509_check_private_key(ca->certificate, ca->key)) {
		err_set(err, ERR_INVALID, "%s is damaged, or was written by a newer esq", path);
		return err_hint(err, "upgrade esq, or delete the file to get a new CA");
	}
	if (ASN1_TIME_cmp_time_t(X509_get0_notAfter(ca->certificate), time(NULL)) <= 0)
		forget_identity(ca);
	return true;
}

struct ca *ca_open(const char *path, struct err *err)
{
	if (!lazy_load(LAZY_SSL, err))
		return NULL;

	AUTO(ca_close) struct ca *ca = xcalloc(1, sizeof(*ca));
	AUTO(BIO_free) BIO *pem = BIO_new(BIO_s_mem());
	char *data;

	pthread_mutex_init(&ca->lock, NULL);
	if (path && path_exists(path) && !load(ca, path, err))
		return NULL;
	if (!ca->certificate && (!generate(ca, err) || (path && !save(ca, path, err))))
		return NULL;
	PEM_write_bio_X509(pem, ca->certificate);

	long len = BIO_get_mem_data(pem, &data);

	ca->pem = xasprintf("%.*s", (int)len, data);
	return take_ptr(&ca);
}

void ca_close(struct ca *ca)
{
	if (!ca)
		return;
	for (size_t i = 0; i < LEAF_CACHE_SIZE; i++)
		X509_free(ca->leaves[i].certificate);
	EVP_PKEY_free(ca->leaf_key);
	SSL_CTX_free(ca->server);
	forget_identity(ca);
	pthread_mutex_destroy(&ca->lock);
	free(ca->pem);
	free(ca);
}

const char *ca_certificate(const struct ca *ca)
{
	return ca->pem;
}

static int choose_protocol(SSL *tls, const unsigned char **out, unsigned char *out_len,
			   const unsigned char *offered, unsigned offered_len, void *unused)
{
	static const unsigned char ours[] = "\x08http/1.1\x08http/1.0";

	(void)tls;
	(void)unused;
	return SSL_select_next_proto((unsigned char **)out, out_len, ours, sizeof(ours) - 1,
				     offered, offered_len) == OPENSSL_NPN_NEGOTIATED
		       ? SSL_TLSEXT_ERR_OK
		       : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool prepare_server(struct ca *ca)
{
	if (ca->server)
		return true;
	if (!ca->leaf_key)
		ca->leaf_key = new_key();
	if (!ca->leaf_key || !(ca->server = SSL_CTX_new(TLS_server_method())))
		return false;
	SSL_CTX_set_min_proto_version(ca->server, TLS1_2_VERSION);
	SSL_CTX_set_options(ca->server, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
	SSL_CTX_set_ciphersuites(ca->server, CHEAPEST_CIPHERS_FIRST);
	SSL_CTX_set_session_cache_mode(ca->server, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_alpn_select_cb(ca->server, choose_protocol, NULL);
	return true;
}

static X509 *leaf_for(struct ca *ca, const struct origin *origin)
{
	time_t now = time(NULL);

	for (struct leaf *leaf = ca->leaves; leaf < ca->leaves + LEAF_CACHE_SIZE; leaf++)
		if (leaf->certificate && streq(leaf->host, origin->host) &&
		    labs(now - leaf->made) < DAY)
			return leaf->certificate;

	/* An origin's host has no comma, which would add entries here. */
	AUTO(free) char *name = xasprintf("%s:%s", origin->is_address ? "IP" : "DNS", origin->host);
	struct leaf *leaf = &ca->leaves[ca->next_leaf++ % LEAF_CACHE_SIZE];

	X509_free(leaf->certificate);
	memcpy(leaf->host, origin->host, sizeof(leaf->host));
	leaf->made = now;
	leaf->certificate = issue(ca, ca->leaf_key, origin->host, LEAF_LIFE,
				  STRINGS("basicConstraints", "critical,CA:FALSE", "keyUsage",
					  "critical,digitalSignature", "extendedKeyUsage",
					  "serverAuth", "subjectAltName", name));
	return leaf->certificate;
}

SSL *ca_new_server(struct ca *ca, const struct origin *origin)
{
	pthread_mutex_lock(&ca->lock);

	X509 *leaf = prepare_server(ca) ? leaf_for(ca, origin) : NULL;
	SSL *tls = leaf ? SSL_new(ca->server) : NULL;

	if (tls && (!SSL_use_certificate(tls, leaf) || !SSL_use_PrivateKey(tls, ca->leaf_key) ||
		    !SSL_add1_chain_cert(tls, ca->certificate)))
		SSL_free(take_ptr(&tls));
	pthread_mutex_unlock(&ca->lock);
	return tls;
}

# For Traefik's file provider. The site runs on port 3000 and the gateway on 8401.
http:
  routers:
    news:
      rule: Host(`news.example`)
      middlewares: [anonpass, private]
      service: news
      tls: {}
  middlewares:
    anonpass:
      forwardAuth:
        address: http://127.0.0.1:8401/anonpass/v1/auth
        # Cookie and Authorization come back less the session's secret.
        authResponseHeaders: [Anonpass-Access, Cookie, Authorization]
    # This covers public paths too. To let a CDN keep them, give them a router without it.
    private:
      headers:
        customResponseHeaders:
          Cache-Control: private
          CDN-Cache-Control: ''
          Surrogate-Control: ''
  services:
    news:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

/** Chromium gives the credentialless frames of each document their own sockets, TLS sessions and cache. */
const frame = document.createElement('iframe');
frame.setAttribute('credentialless', '');
frame.src = `relay.html${location.hash}`;
document.documentElement.append(frame);

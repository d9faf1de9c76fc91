/** The pages of a sample paper. Links are absolute, as on real sites, which gives the gateway something to rewrite. */
import { html, type Html } from '../../../protocol/html.ts';
import type { Story } from './stories.ts';

export interface Paper {
  readonly title: string;
  readonly motto: string;
  readonly paperColour: string;
  readonly stories: readonly Story[];
}

export function stylesheet({ paperColour }: Paper): string {
  return `
body { margin: 0 auto; max-width: 66rem; padding: 0 1.25rem; background: ${paperColour}; color: #1d1b18;
  font: 1.125rem/1.6 Georgia, 'Liberation Serif', serif; }
a { color: inherit; text-decoration: none; }
a:hover h2, a:hover h1 { text-decoration: underline; text-decoration-thickness: 1px; }
img { display: block; width: 100%; aspect-ratio: 1200 / 560; }
h1, h2 { margin: 0.2rem 0 0.5rem; line-height: 1.15; }
h1 { font-size: clamp(1.9rem, 5vw, 2.7rem); }
h2 { font-size: 1.35rem; }
header { padding: 1.4rem 0 0; text-align: center; }
.masthead { font-size: clamp(2rem, 7vw, 3.3rem); font-weight: bold; line-height: 1.1; letter-spacing: -0.02em; }
nav, .label, footer { font: 0.8rem/1.4 system-ui, 'Liberation Sans', sans-serif; }
nav { display: flex; flex-wrap: wrap; gap: 0.4rem 1.8rem; justify-content: center; margin-top: 0.8rem; padding: 0.6rem;
  border-top: 3px double; border-bottom: 1px solid; }
nav, .label { text-transform: uppercase; letter-spacing: 0.08em; }
.label { margin: 0.8rem 0 0; color: #9c2a1c; font-weight: bold; }
.standfirst, .motto { margin: 0.2rem 0; color: #57524a; }
.motto { font-style: italic; font-size: 0.95rem; }
article { max-width: 42rem; margin: 1.8rem auto; }
article .standfirst { font-size: 1.3rem; line-height: 1.4; }
article img { margin: 1.2rem 0; }
.body p:first-child::first-letter { float: left; padding: 0.3rem 0.5rem 0 0; font-size: 3.6rem; line-height: 0.85; }
.lead { display: grid; gap: 1.8rem; align-items: center; margin: 1.8rem 0; }
.more { display: grid; gap: 1.8rem; grid-template-columns: repeat(auto-fit, minmax(13rem, 1fr)); padding: 1.8rem 0;
  border-top: 1px solid #0003; }
@media (min-width: 48rem) { .lead { grid-template-columns: 3fr 2fr; } }
.paywall, form { display: grid; gap: 0.7rem; padding: 1.2rem 1.5rem; border: 1px solid; background: #fff8; }
label { display: grid; }
input, button { padding: 0.4rem; font: inherit; }
footer { padding: 1.2rem 0 2rem; border-top: 3px double #1d1b18; color: #57524a; text-align: center; }`;
}

export class Layout {
  readonly #paper: Paper;
  readonly #origin: string;
  readonly #account: string | undefined;

  constructor(paper: Paper, origin: string, account: string | undefined) {
    this.#paper = paper;
    this.#origin = origin;
    this.#account = account;
  }

  frontPage(): string {
    const [lead, ...rest] = this.#paper.stories as [Story, ...Story[]];
    return this.page(
      'Front page',
      html`<a class="lead" href="${this.#link(lead)}"
          >${this.#picture(lead)}
          <div>${this.#heading(lead)}</div></a
        >
        ${this.#teasers(rest)}`,
    );
  }

  article(story: Story): string {
    const body =
      this.#account === undefined
        ? html`<div class="paywall">
            <h2>This story is for subscribers</h2>
            Subscribe to read the rest.
          </div>`
        : html`<div class="body">${story.paragraphs.map((paragraph) => html`<p>${paragraph}</p>`)}</div>`;
    const others = this.#paper.stories.filter((other) => other !== story);
    return this.page(
      story.headline,
      html`<article>${this.#heading(story)}${this.#picture(story)}${body}</article>
        ${this.#teasers(others)}`,
    );
  }

  page(title: string, content: Html): string {
    const { title: name, motto, stories } = this.#paper;
    return html`<!doctype html>
      <html lang="en">
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${title} | ${name}</title>
        <link rel="stylesheet" href="${this.#origin}/style.css" />
        <link rel="icon" href="${this.#origin}/pictures/icon.svg" />
        <header>
          <a class="masthead" href="${this.#origin}/">${name}</a>
          <p class="motto">${motto}</p>
          <nav>${stories.map((story) => html`<a href="${this.#link(story)}">${story.section}</a>`)}</nav>
        </header>
        <main>${content}</main>
        <footer>
          A sample paper for the Anon-Pass demo; its stories are fiction.
          ${this.#account !== undefined && html`It knows you only as <b id="account">${this.#account}</b>.`}
        </footer>
      </html>`.markup;
  }

  #link({ slug }: Story): string {
    return `${this.#origin}/articles/${slug}`;
  }

  #picture({ slug }: Story): Html {
    return html`<img src="${this.#origin}/pictures/${slug}.svg" alt="" />`;
  }

  #heading({ section, headline, standfirst }: Story): Html {
    return html`<p class="label">${section}</p>
      <h1>${headline}</h1>
      <p class="standfirst">${standfirst}</p>`;
  }

  #teasers(stories: readonly Story[]): Html {
    const teaser = (story: Story): Html =>
      html`<a href="${this.#link(story)}"
        >${this.#picture(story)}
        <p class="label">${story.section}</p>
        <h2>${story.headline}</h2></a
      >`;
    return html`<div class="more">${stories.map(teaser)}</div>`;
  }
}

/** A landscape for each story, drawn from its name, so that the sample papers need no image files. */
import { createHash } from 'node:crypto';

const [WIDTH, HEIGHT] = [1200, 560];

export function artworkFor(slug: string): string {
  const seed = createHash('sha512').update(slug).digest();
  const hue = 170 + (seed[0]! % 90);
  const ridges = [0, 1, 2, 3].map((depth) => {
    const heights = [...seed.subarray(8 * depth + 2, 8 * depth + 8)].map(
      (byte) => 230 + 75 * depth + byte / 3,
    );
    const curves = heights
      .slice(1)
      .map((y, i) => `C${i * 240 + 120} ${heights[i]} ${i * 240 + 120} ${y} ${i * 240 + 240} ${y}`);
    const fill = `hsl(${hue} 34% ${58 - 13 * depth}%)`;
    return `<path fill="${fill}" d="M0 ${HEIGHT}V${heights[0]}${curves.join('')}V${HEIGHT}z"/>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}">
<linearGradient id="sky" x2="0" y2="0.6"><stop stop-color="hsl(${hue} 45% 72%)"/><stop offset="1" stop-color="hsl(32 90% 84%)"/></linearGradient>
<rect width="${WIDTH}" height="${HEIGHT}" fill="url(#sky)"/>
<circle cx="${250 + seed[1]! * 2.7}" cy="205" r="74" fill="#fff6df"/>${ridges.join('')}</svg>`;
}

// Compiles N regular expressions, and soon drops each.
let matches = 0;
for (let i = 0; i < +process.argv[2]; i++) {
  const pattern = new RegExp('^user' + i + '-(\\d+)[a-z]*@(\\w+)\\.com$');
  for (let k = 0; k < 3; k++) matches += pattern.test('user' + i + '-12ab@ex.com');
}
console.log(matches);
